"""Apache RocketMQ's mqadmin, from a JVM that stays."""

import contextlib

from .waiting import wait_until


class Mqadmin:
    """The cluster must have a node. `driver` runs other scenarios in the same JVM."""

    def __init__(self, cluster, version):
        self.cluster = cluster
        self.conf = conf = cluster.folder / "conf"
        conf.mkdir()
        logging = conf / "logback_tools.xml"
        logging.write_text('<configuration><root level="OFF"/></configuration>')
        options = [f"-Drocketmq.home.dir={conf.parent}"]
        self.driver = cluster.driver(version, jvm_options=options)
        # On a busy machine, loading classes uses up the first command's time-out.
        wait_until(lambda: "TBW102" in self.attempt("topicList"), "mqadmin to warm up", timeout=180)

    @contextlib.contextmanager
    def signed_in(self, cluster, account):
        """Meanwhile the same JVM manages another cluster, with the account in its tools.yml."""
        own, self.cluster = self.cluster, cluster
        keys = self.conf / "tools.yml"
        keys.write_text(f"accessKey: {account[0]}\nsecretKey: {account[1]}\n")
        try:
            yield
        finally:
            self.cluster = own
            keys.unlink()

    def attempt(self, line):
        words = [*line.split(), "-n", self.cluster.namesrv]
        return self.driver.run("Mqadmin", words=words).events("observed")[0]["value"]

    def mqadmin(self, line):
        """mqadmin has no exit code: it prints a stack trace."""
        printed = self.attempt(line)
        assert "\n\tat " not in printed, f"mqadmin {line}:\n{printed}"
        return printed

    def rows(self, line, first_cell):
        rows = [row.split() for row in self.mqadmin(line).splitlines()]
        return [row for row in rows if row[:1] == [first_cell]]
