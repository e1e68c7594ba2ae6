"""Keeps the earliest visit of each user to each page."""

from howdah import Job


def mapper(line):
    time, user, url, agent = line.split(",")
    yield (int(user), url), (int(time), agent)


def reducer(key, visits):
    time, agent = min(visits)
    yield key[1], f"{key[0]} {time} {agent}"


job = Job(mapper=mapper, reducer=reducer)
