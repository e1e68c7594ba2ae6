"""Jobs that the compiler's design did not see, written without reading it and never changed."""

import json
import string
from collections import Counter
from datetime import datetime

from howdah import Csv, Job, JsonLines, Parquet, task

STOP_WORDS = {"the", "of", "and", "to", "a", "in", "is", "it", "that", "was", "i"}


def content_words(line):
    for token in line.lower().split():
        word = token.strip(string.punctuation)
        if word and word not in STOP_WORDS:
            yield word, 1


def add_up(word, counts):
    total = 0
    for count in counts:
        total += count
    yield word, total


text_without_stop_words = Job(mapper=content_words, reducer=add_up)


def initial_and_length(line):
    words = line.split()
    for word in words:
        first = word[0].upper()
        if first.isalpha():
            yield first, len(word)


def average_length(letter, lengths):
    lengths = list(lengths)
    yield letter, round(sum(lengths) / len(lengths), 2)


text_length_by_initial = Job(mapper=initial_and_length, reducer=average_length)


def bytes_sent(line):
    fields = line.split(" ")
    if len(fields) < 10:
        task.count("short lines")
        return
    host, size = fields[0], fields[9]
    yield host, 0 if size == "-" else int(size)


def traffic(host, sizes):
    requests = 0
    total = 0
    for size in sizes:
        requests += 1
        total += size
    yield host, f"{requests} requests, {total / 1024:.1f} KB"


log_traffic_by_host = Job(mapper=bytes_sent, reducer=traffic)


def parse_log_line(line):
    parts = line.split()
    return {
        "ip": parts[0],
        "time": datetime.strptime(parts[3][1:], "%d/%b/%Y:%H:%M:%S"),
        "path": parts[6],
        "status": int(parts[8]),
    }


def server_error(line):
    entry = parse_log_line(line)
    yield entry["time"].strftime("%Y-%m-%d"), 1 if entry["status"] >= 500 else 0


def error_rate(day, flags):
    flags = list(flags)
    yield day, f"{sum(flags) / len(flags):.2%}"


log_daily_error_rate = Job(mapper=server_error, reducer=error_rate)


def movie_seen(line):
    _user_id, movie_id, _rating, _timestamp = line.split("\t")
    yield movie_id, 1


def popularity(movie_id, views):
    yield str(sum(views)).zfill(6), movie_id


ratings_popularity = Job(mapper=movie_seen, reducer=popularity)


def stars_given(line):
    tokens = line.rstrip("\n").split("\t")
    if len(tokens) != 4:
        return
    user_id = int(tokens[0])
    stars = int(tokens[2])
    yield user_id, stars


def usual_stars(user_id, ratings):
    stars, times = Counter(ratings).most_common(1)[0]
    yield user_id, (stars, times)


ratings_usual_stars = Job(mapper=stars_given, reducer=usual_stars)


def rainfall(line):
    fields = line.strip().split(",")
    try:
        tenths = int(fields[3])
    except ValueError:
        return  # The header.
    if fields[2] != "PRCP" or tenths == 9999:
        return
    year, month = fields[1][0:4], fields[1][4:6]
    yield year + "-" + month, tenths / 10


def monthly_rain(month, amounts):
    total, wettest = 0, 0
    for mm in amounts:
        total += mm
        if mm > wettest:
            wettest = mm
    yield month, (round(total, 1), wettest)


weather_monthly_rain = Job(mapper=rainfall, reducer=monthly_rain)


def net_amount(row):
    if row["status"] == "delivered":
        discount = float(row["discount"]) if row["discount"] else 0.0
        amount = float(row["price"]) * int(row["quantity"]) * (1 - discount)
        yield (row["category"], row["payment"]), round(amount, 2)


def net_sales(key, amounts):
    category, payment = key
    yield None, {"category": category, "payment": payment, "net": round(sum(amounts), 2)}


sales_net_by_category = Job(
    mapper=net_amount, reducer=net_sales, input_format=Csv(), output_format=Csv()
)


def email_domain(row):
    email = row["email"].strip().lower()
    if "@" not in email:
        task.count("no email")
        return
    yield email.split("@")[-1], row["customer_id"]


def customers(domain, customer_ids):
    unique_customers = set(customer_ids)
    yield domain, len(unique_customers)


sales_customers_by_domain = Job(mapper=email_domain, reducer=customers, input_format=Csv())


def hashtags(line):
    try:
        event = json.loads(line)
    except json.JSONDecodeError:
        task.count("bad json")
        return
    for tag in event.get("tags", []):
        yield "#" + tag.lower(), 1


events_trending_tags = Job(mapper=hashtags, reducer=sum)


def user_seen(event):
    if event["type"] in ["click", "search", "purchase"]:
        yield event["user"]["id"], event["time"]


def first_and_last(user_id, times):
    times = sorted(times)
    yield None, {"user": user_id, "first": times[0], "last": times[-1], "actions": len(times)}


events_first_and_last_seen = Job(
    mapper=user_seen, reducer=first_and_last, input_format=JsonLines(), output_format=JsonLines()
)


def tip_percent(trip):
    if trip["payment"] == "card" and trip["fare"] > 0:
        yield trip["pickup"].hour, 100 * trip["tip"] / trip["fare"]


def average_tip(hour, percents):
    total = 0.0
    count = 0
    for percent in percents:
        total += percent
        count += 1
    yield hour, round(total / count, 2)


trips_tips_by_hour = Job(mapper=tip_percent, reducer=average_tip, input_format=Parquet())


DAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]


def is_valid(trip):
    return trip["passengers"] is not None and trip["passengers"] > 0 and 0 < trip["miles"] < 100


def takings(trip):
    if not is_valid(trip):
        task.count("invalid trips")
        return
    day = DAYS[trip["pickup"].weekday()]
    yield f"{trip['vendor']} {day}", trip["fare"] + trip["tip"]


def best_ride(key, totals):
    yield key, max(totals)


trips_best_by_weekday = Job(mapper=takings, reducer=best_ride, input_format=Parquet())
