"""What `--kafka local` needs on the machine: a Java, and jars that Maven resolves once.

Maven runs with the user's own `settings.xml`.
"""

import contextlib
import fcntl
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from data_container.cache import cache_dir
from data_container.errors import InputError
from orchestrator.launch.process import last_lines, on_harness_death, process_group

KAFKA_VERSION = "4.3.2"
MINIMUM_JAVA = 17
# Kafka's POM names no log backend, and it logs through SLF4J 1.7.
_LOGGING = ("org.apache.logging.log4j:log4j-slf4j-impl:2.25.5",)
_COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
_RESOLVE_TIMEOUT_S = 900
_OTHERWISE = "or use a running broker with --kafka HOST:PORT"

Say = Callable[[str], None]


def find_java() -> tuple[str, str]:
    """The Java of JAVA_HOME, or else of PATH, and what it says about its version."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=str(Path(home, "bin")) if home else None)
    remedy = f"Install Java {MINIMUM_JAVA} or later and point JAVA_HOME at it, {_OTHERWISE}."
    if java is None:
        place = f"in JAVA_HOME ({home})" if home else "on PATH"
        raise InputError(f"--kafka local needs Java, and there is none {place}. {remedy}")
    try:
        asked = subprocess.run([java, "-version"], capture_output=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        raise InputError(f"{java} -version fails. {remedy}") from None
    found = re.search(r'(?s)version "(?:1\.)?(\d+).*', asked.stderr.decode(errors="replace"))
    if found is None or int(found[1]) < MINIMUM_JAVA:
        which = f"Java {found[1]}" if found else "of an unknown version"
        raise InputError(f"{java} is {which}, which cannot run Kafka 4. {remedy}")
    return java, found[0]


def classpath(say: Say, artifact: str = "kafka_2.13") -> str:
    """The jars of one of Kafka's Maven artifacts: the broker, or `kafka-tools`."""
    jars = cached(f"{artifact}-{KAFKA_VERSION}", lambda out: _resolve(artifact, out, say), say)
    return os.pathsep.join(sorted(map(str, jars.glob("*.jar"))))


def _resolve(artifact: str, output: Path, say: Say) -> None:
    maven = shutil.which("mvn")
    if maven is None:
        raise InputError(
            "--kafka local needs Maven once, to fetch Kafka, and mvn is not on PATH. "
            f"Install it (apt install maven, brew install maven), {_OTHERWISE}."
        )
    say(f"Fetching Apache Kafka {KAFKA_VERSION} ({artifact}) with Maven; this happens once")
    dependencies = "".join(
        "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>"
        "</dependency>".format(*coordinates.split(":"))
        for coordinates in (f"org.apache.kafka:{artifact}:{KAFKA_VERSION}", *_LOGGING)
    )
    with scratch() as folder:
        (folder / "pom.xml").write_text(
            "<project><modelVersion>4.0.0</modelVersion><groupId>replaybench</groupId>"
            "<artifactId>kafka</artifactId><version>1</version><packaging>pom</packaging>"
            f"<dependencies>{dependencies}</dependencies></project>"
        )
        options = ["-DincludeScope=runtime", f"-DoutputDirectory={output}"]
        run_once(
            [maven, "-B", "-q", "-f", str(folder / "pom.xml"), _COPY_JARS, *options],
            folder,
            _RESOLVE_TIMEOUT_S,
            f"Maven could not fetch Kafka {KAFKA_VERSION}. "
            f"Check the network and Maven's settings.xml, {_OTHERWISE}.",
        )


def cached(name: str, build: Callable[[Path], None], say: Say) -> Path:
    """A folder of the cache, built by one process while others wait, and whole or absent."""
    root = cache_dir().absolute() / "kafka"
    target, partial = root / name, root / f"{name}.partial"
    if target.is_dir():
        return target
    try:
        root.mkdir(parents=True, exist_ok=True)
        with (root / f"{name}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                say("Waiting for another replaybench that is setting up Kafka")
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not target.is_dir():
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                try:
                    build(partial)
                    partial.rename(target)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    except OSError as error:
        raise InputError(
            f"Cannot set up Kafka in {root}: {error}. Set REPLAYBENCH_CACHE to a writable folder."
        ) from None
    return target


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    folder = tempfile.TemporaryDirectory(prefix="replaybench-kafka-", ignore_cleanup_errors=True)
    # Twice, since the JVM is killed at the same moment and may write once more.
    with on_harness_death('rm -rf -- "$1"; sleep 1; rm -rf -- "$1"', folder.name), folder:
        yield Path(folder.name)


def run_once(command: Sequence[str], folder: Path, timeout_s: float, failure: str) -> None:
    log = folder / "setup.log"
    with process_group(command, log) as process, contextlib.suppress(subprocess.TimeoutExpired):
        if process.wait(timeout_s) == 0:
            return
    raise InputError(f"{failure} Its output ends:{last_lines(log)}")
