"""Jobs over the rows of CSV and Parquet files."""

import math
from datetime import date

from howdah import Csv, Job, Parquet, task


def revenue(row):
    yield row["store"], float(row["price"]) * int(row["quantity"])


def total_revenue(store, amounts):
    yield store, round(sum(amounts), 2)


sales_by_store = Job(mapper=revenue, reducer=total_revenue, input_format=Csv())


REGIONS = {"US": "Americas", "BR": "Americas", "DE": "Europe", "FR": "Europe", "JP": "Asia"}


def region_quarter(row):
    if row["status"] in ("cancelled", "returned"):
        task.count("not sold")
        return
    region = REGIONS.get(row["country"].strip().upper(), "Other")
    quarter = (row["date"].month - 1) // 3 + 1
    yield (region, row["date"].year, quarter), row["quantity"]


sales_units_by_quarter = Job(
    mapper=region_quarter, reducer=sum, input_format=Csv(types={"date": date, "quantity": int})
)


def duration_bucket(trip):
    minutes = (trip["dropoff"] - trip["pickup"]).total_seconds() / 60
    if minutes <= 0 or minutes > 180:
        task.count("outliers")
    else:
        yield int(minutes // 5) * 5, 1


trips_durations = Job(mapper=duration_bucket, reducer=sum, input_format=Parquet())


def route(row):
    passengers = row["passengers"] or 1
    yield (row["from_zone"], row["to_zone"]), (row["miles"], passengers)


def route_totals(zones, rides):
    rides = list(rides)
    longest = max(miles for miles, _ in rides)
    people = sum(r[1] for r in rides)
    origin, destination = zones
    yield None, {"from": origin, "to": destination, "longest": longest, "people": people}


trips_routes = Job(
    mapper=route, reducer=route_totals, input_format=Parquet(), output_format=Parquet()
)


class FarePerMile:
    def __init__(self):
        self.min_miles = float(task.params["min_miles"])

    def __call__(self, trip):
        if trip["miles"] >= self.min_miles:
            yield trip["vendor"], trip["fare"] / trip["miles"]


def mean_and_deviation(vendor, rates):
    n = s = ss = 0
    for x in rates:
        n += 1
        s += x
        ss += x**2
    mean = s / n
    yield vendor, (round(mean, 3), round(math.sqrt(max(ss / n - mean * mean, 0)), 3))


trips_fare_per_mile = Job(
    mapper=FarePerMile,
    reducer=mean_and_deviation,
    input_format=Parquet(),
    params={"min_miles": "0.5"},
)


def order_size(row):
    amount = row["price"] * row["quantity"]
    label = "large" if amount >= 500 else "medium" if amount >= 100 else "small"
    return (row["date"][:7], label), row["order_id"]


def count_orders(key, orders):
    month, label = key
    return None, {"month": month, "size": label, "orders": len(list(orders))}


sales_order_sizes = Job(
    mapper=order_size,
    reducer=count_orders,
    input_format=Csv(types={"price": float, "quantity": int}),
    output_format=Csv(),
)
