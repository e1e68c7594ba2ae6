"""The join of `join.py` by named inputs: howdah run named_join.py mapper|key IN OUT"""

from howdah import Csv, Input, Job


def customer(line):
    _, region, number, name = line.split(",")
    return (region, int(number)), name


def order(line):
    _, region, number, item, price = line.split(",")
    return (region, int(number)), (item, float(price))


def join_values(key, customers, orders):
    name = customers[-1] if customers else "unknown"
    for item, price in orders:
        yield name, f"{key[0]} {item} {price}"


def join_rows(key, customers, orders):
    name = customers[-1][3] if customers else "unknown"
    for row in orders:
        yield name, f"{key[0]} {row[3]} {row[4]}"


def main(cluster, args):
    by, source, output = args
    customers, orders = f"{source}/customers", f"{source}/orders"
    if by == "mapper":
        job = Job(reducer=join_values)
        customers, orders = Input(customers, mapper=customer), Input(orders, mapper=order)
    else:
        job = Job(reducer=join_rows)
        customers = Input(customers, Csv(header=False, types={2: int}), key=[1, 2])
        orders = Input(orders, Csv(header=False, types={2: int, 4: float}), key=[1, 2])
    cluster.run(job, {"customers": customers, "orders": orders}, output)
