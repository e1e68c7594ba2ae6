"""Three jobs that rank a site's sections by their time: howdah run traffic.py LOGS OUT"""

import json
import re

from howdah import Job

PAGE = re.compile(r"https://[^/]+/(\w+)/(\w+)")
ROBOT = re.compile(r"bot|crawl|spider", re.IGNORECASE)


def read_request(line):
    request = json.loads(line)
    if request["status"] < 500 and not ROBOT.search(request["agent"]):
        yield PAGE.match(request["url"]).groups(), request["ms"]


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
