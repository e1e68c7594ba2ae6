"""A reduce-side join of customers and their orders, on a tuple key, with values of two shapes."""

from howdah import Job


def mapper(line):
    kind, region, number, *fields = line.split(",")
    if kind == "customer":
        yield (region, int(number)), fields[0]
    else:
        yield (region, int(number)), (fields[0], float(fields[1]))


def reducer(key, values):
    name, orders = "unknown", []
    for value in values:
        if isinstance(value, str):
            name = value
        else:
            orders.append(value)
    for item, price in orders:
        yield name, f"{key[0]} {item} {price}"


job = Job(mapper=mapper, reducer=reducer)
