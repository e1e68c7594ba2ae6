"""Jobs over prose."""

import re

from howdah import Job, task

WORD_RE = re.compile(r"[\w']+")


def regex_words(line):
    for word in WORD_RE.findall(line):
        yield word.lower(), 1


def sum_counts(word, counts):
    yield word, sum(counts)


text_regex_word_count = Job(mapper=regex_words, combiner=sum_counts, reducer=sum_counts)


def wc(line):
    yield "chars", len(line)
    yield "words", len(line.split())
    yield "lines", 1


text_wc = Job(mapper=wc, reducer=lambda key, values: (key, sum(values)))


def bigrams(line):
    words = line.lower().split()
    for i in range(len(words) - 1):
        yield (words[i], words[i + 1]), 1


def frequent_bigrams(pair, counts):
    n = sum(counts)
    if n >= 5:
        yield " ".join(pair), n


text_bigrams = Job(mapper=bigrams, reducer=frequent_bigrams)


def anagram_key(line):
    for word in line.split():
        if word.isalpha():
            word = word.lower()
            yield "".join(sorted(word)), word


def anagram_groups(letters, words):
    unique = sorted(set(words))
    if len(unique) > 1:
        yield letters, ",".join(unique)


text_anagrams = Job(mapper=anagram_key, reducer=anagram_groups)


def size_class(line):
    if not line.strip():
        task.count("blank lines")
        return
    for word in line.replace("-", " ").split():
        n = len(word)
        if n == 1:
            size = "tiny"
        elif 2 <= n <= 4:
            size = "small"
        elif n < 10:
            size = "medium"
        else:
            size = "big"
        yield size, 1


def count_words(size, ones):
    yield size, sum(1 for _ in ones)


text_word_sizes = Job(mapper=size_class, reducer=count_words)
