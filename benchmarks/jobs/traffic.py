"""Three jobs that rank a site's sections by their time: howdah run traffic.py LOGS OUT"""

import json
from ipaddress import ip_address
from urllib.parse import urlsplit

from howdah import Job


def read_request(line):
    request = json.loads(line)
    if ip_address(request["client"]).is_loopback:  # The site's own health checks.
        return
    if request["status"] < 500 and "bot" not in request["agent"]:
        _, section, page = urlsplit(request["url"]).path.split("/")
        yield (section, page), request["ms"]


def report(negated_ms, sections):
    for section in sorted(sections):
        yield section, -negated_ms


by_page = Job(mapper=read_request, reducer=sum)
by_section = Job(mapper=lambda pair: (pair[0][0], pair[1]), reducer=sum)
ranking = Job(mapper=lambda pair: (-pair[1], pair[0]), reducer=report)


def main(cluster, args):
    logs, output = args
    pages = cluster.run(by_page, logs, cluster.temp())
    cluster.run(ranking, cluster.run(by_section, pages, cluster.temp()), output)
