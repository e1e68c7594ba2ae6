"""Jobs over nested JSON Lines."""

import json
from urllib.parse import urlparse

from howdah import Job, JsonLines


def active_user(event):
    yield event["time"][:10], event["user"]["id"]


def count_distinct(day, users):
    seen = set()
    for user in users:
        seen.add(user)
    yield day, len(seen)


events_daily_users = Job(mapper=active_user, reducer=count_distinct, input_format=JsonLines())


def purchased_items(event):
    if event["type"] != "purchase":
        return
    for item in event["items"]:
        yield item["sku"], item["cents"] * item["qty"]


def dollars(sku, cents):
    yield sku, sum(cents) / 100


events_revenue_by_sku = Job(mapper=purchased_items, reducer=dollars, input_format=JsonLines())


def latency(line):
    record = json.loads(line)
    system = record.get("device", {}).get("os", "unknown")
    if record.get("ms") is not None:
        yield system, record["ms"]


def latency_summary(system, times):
    times = list(times)
    yield system, {"n": len(times), "min": min(times), "max": max(times)}


events_latency_by_os = Job(mapper=latency, reducer=latency_summary, output_format=JsonLines())


def funnel_step(event):
    user = event["user"]
    plan = "paid" if user["premium"] else "free"
    key = f"{user['country']}/{plan}"
    yield key, (int(event["type"] == "view"), int(event["type"] == "purchase"))


def conversion(key, steps):
    views = purchases = 0
    for viewed, bought in steps:
        views += viewed
        purchases += bought
    yield key, purchases / views if views else 0.0


events_conversion = Job(mapper=funnel_step, reducer=conversion, input_format=JsonLines())


def referrer(event):
    if event.get("referrer"):
        yield urlparse(event["referrer"]).netloc.removeprefix("www."), 1


events_referrers = Job(mapper=referrer, reducer=sum, input_format=JsonLines())
