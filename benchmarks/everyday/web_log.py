"""Jobs over a web server's log."""

import re

from howdah import Job, task


def status_code(line):
    parts = line.split()
    if len(parts) > 8:
        yield parts[8], 1


log_status_codes = Job(mapper=status_code, reducer=sum)


def hour_of_request(line):
    timestamp = line[line.find("[") + 1 : line.find("]")]
    hour = timestamp.split(":")[1]
    return int(hour), 1


log_hits_by_hour = Job(mapper=hour_of_request, reducer=lambda hour, hits: (hour, sum(hits)))


LOG_PATTERN = re.compile(r'^(\S+) \S+ \S+ \[([^\]]+)\] "(\S+) (\S+) [^"]*" (\d{3}) (\S+)')


def not_found(line):
    match = LOG_PATTERN.match(line)
    if match is None:
        task.count("unparsed")
        return
    if match.group(5) == "404":
        yield match.group(4), 1


log_broken_links = Job(mapper=not_found, reducer=sum)


def page_visitor(line):
    try:
        ip = line.split(" ", 1)[0]
        method, url, _protocol = line.split('"')[1].split()
    except (IndexError, ValueError):
        task.count("malformed")
        return
    path = url.split("?")[0]
    if method == "GET" and not path.endswith((".png", ".css", ".js")):
        yield path, ip


def unique_visitors(path, ips):
    yield path, len(set(ips))


log_unique_visitors = Job(mapper=page_visitor, reducer=unique_visitors)


def browser_of(agent):
    agent = agent.lower()
    if "bot" in agent or "spider" in agent:
        return "robot"
    if "firefox" in agent:
        return "Firefox"
    if "chrome" in agent:
        return "Chrome"
    if "safari" in agent:
        return "Safari"
    return "other"


def browsers(line):
    user_agent = line.rsplit('"', 2)[-2]
    yield browser_of(user_agent), 1


log_browsers = Job(mapper=browsers, reducer=sum)
