"""Apache RocketMQ's jars, by pinned version, through Maven."""

import subprocess

from .paths import cached

# The newest 4.9 release is published without its servers.
ARTIFACTS = {
    "5.5.0": ("broker", "namesrv", "client", "tools", "example"),
    "4.9.8": ("client", "tools"),
    "4.9.7": ("broker", "namesrv"),
}
COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:2.8:copy-dependencies"
POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>gantry</groupId><artifactId>peers</artifactId><version>1</version>
<dependencies>{}</dependencies></project>
"""
DEPENDENCY = """<dependency><groupId>{}</groupId>
<artifactId>{}</artifactId><version>{}</version></dependency>
"""


def run_tool(command, **options):
    """Runs a build tool, and shows its output only if it fails."""
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, f"{command[0]} failed:\n{done.stdout[-4000:]}{done.stderr[-4000:]}"


def jars(name, artifacts):
    """Returns a class path of (group, artifact, version)s, which are downloaded the first time."""

    def download(folder):
        wanted = "".join(DEPENDENCY.format(*artifact) for artifact in artifacts)
        (folder / "pom.xml").write_text(POM.format(wanted))
        run_tool(["mvn", "-q", "-B", COPY_DEPENDENCIES, "-DoutputDirectory=lib"], cwd=folder)

    return str(cached(name, download) / "lib" / "*")


def classpath(version):
    """Returns the class path of one version of RocketMQ."""
    wanted = [("org.apache.rocketmq", f"rocketmq-{name}", version) for name in ARTIFACTS[version]]
    return jars(f"rocketmq-{version}", wanted)
