"""The join of `join.py` by named inputs: howdah run named_join.py mapper|key|tags IN OUT

With `key` the values are whole rows. `tags` joins the same rows, tagged by hand.
"""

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


def tag_customer(row):
    return (row[1], row[2]), ("customer", row)


def tag_order(row):
    return (row[1], row[2]), ("order", row)


def join_tagged_rows(key, values):
    name = "unknown"
    for tag, row in values:
        if tag == "customer":
            name = row[3]
        else:
            yield name, f"{key[0]} {row[3]} {row[4]}"


def main(cluster, args):
    by, source, output = args
    customers = f"{source}/customers", Csv(header=False, types={2: int})
    orders = f"{source}/orders", Csv(header=False, types={2: int, 4: float})
    if by == "mapper":
        reducer = join_values
        inputs = {
            "customers": Input(customers[0], mapper=customer),
            "orders": Input(orders[0], mapper=order),
        }
    elif by == "key":
        reducer = join_rows
        inputs = {"customers": Input(*customers, key=[1, 2]), "orders": Input(*orders, key=[1, 2])}
    else:
        reducer = join_tagged_rows
        inputs = [Input(*customers, tag_customer), Input(*orders, tag_order)]
    return cluster.run(Job(reducer=reducer), inputs, output)
