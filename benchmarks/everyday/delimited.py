"""Jobs that cut delimited lines into fields themselves."""

import sys

from howdah import Job


def rating_of(line):
    (_user_id, _movie_id, rating, _timestamp) = line.split("\t")
    yield rating, 1


def count_ratings(rating, occurrences):
    yield rating, sum(occurrences)


ratings_histogram = Job(mapper=rating_of, reducer=count_ratings)


MIN_RATINGS = 10


def movie_rating(line):
    fields = line.strip().split("\t")
    yield int(fields[1]), (float(fields[2]), 1)


def partial_sums(movie, pairs):
    total, count = 0.0, 0
    for rating, n in pairs:
        total += rating
        count += n
    yield movie, (total, count)


def mean_rating(movie, pairs):
    total, count = 0.0, 0
    for rating, n in pairs:
        total += rating
        count += n
    if count >= MIN_RATINGS:
        yield movie, total / count


ratings_movie_means = Job(mapper=movie_rating, combiner=partial_sums, reducer=mean_rating)


def user_activity(line):
    user, _, _, timestamp = map(int, line.split())
    yield user, timestamp


def days_active(user, timestamps):
    times = list(timestamps)
    yield user, (max(times) - min(times)) // 86400


ratings_days_active = Job(mapper=user_activity, reducer=days_active)


def liked(line):
    user, movie, stars = line.split("\t")[:3]
    if int(stars) >= 4:
        yield user, (int(stars), movie)


def top_three(user, movies):
    best = sorted(movies, reverse=True)[:3]
    yield user, [movie for _, movie in best]


ratings_favourites = Job(mapper=liked, reducer=top_three)


MISSING = 9999


def year_temperature(line):
    if line.startswith("station"):
        return
    _station, day, element, value, quality = line.split(",")
    if element == "TMAX" and int(value) != MISSING and quality in "01459":
        yield day[:4], int(value)


def hottest(year, temperatures):
    highest = -sys.maxsize
    for temperature in temperatures:
        highest = max(highest, temperature)
    yield year, highest


weather_hottest_by_year = Job(mapper=year_temperature, reducer=hottest)


def to_fahrenheit(tenths):
    celsius = float(tenths) / 10.0
    return celsius * 1.8 + 32.0


def minimum_readings(line):
    data = line.split(",")
    if data[2] == "TMIN":
        yield data[0], to_fahrenheit(data[3])


def coldest(station, temps):
    yield station, min(temps)


weather_coldest_by_station = Job(mapper=minimum_readings, reducer=coldest)
