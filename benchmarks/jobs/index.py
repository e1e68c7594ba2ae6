"""An inverted index with positions."""

from howdah import Job


def mapper(line):
    document, _, text = line.partition("\t")
    number = int(document)
    for position, word in enumerate(text.split()):
        yield word, (number, position)


def reducer(word, places):
    yield word, " ".join([f"{document}:{position}" for document, position in sorted(places)])


job = Job(mapper=mapper, reducer=reducer)
