"""Go and Java clients from openapi-generator compile, and get the right answers from a server.

python -m benchmarks.clients [go] [java]

Needs uv, a JDK, and from Debian: golang-go, libhttpmime-java and libjakarta-annotation-api-java.
"""

import json
import math
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from scipy import stats

from tests.harness import serve

HERE = Path(__file__).parent.resolve()
GENERATOR = "openapi-generator-cli==7.26.0"
LIBRARIES = [
    f"/usr/share/java/{name}.jar" for name in ("httpcore", "httpmime", "jakarta-annotation-api")
]
SLOPE = stats.linregress([1, 2, 3, 4, 5.000000001], [3.1, 5.6, 6.8, 9.9, 10.7]).slope
EXPECTED = {
    "echoed": [2**62 + 1, "lognormal"],
    "posterior": [2 + 3, 2 + 4],
    "groups": [2, "no_estimate"],
    "refusal": ["invalid_request", "/observations/1"],
}


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return done.stdout


def generate(jar, *options):
    only_code = ",".join(f"{x}{y}=false" for x in ("api", "model") for y in ("Tests", "Docs"))
    run("java", "-jar", jar, "generate", "-i", "api.json", "--global-property", only_code, *options)


def go(jar, url):
    generate(jar, "-g", "go", "-o", "estimand", "-p", "packageName=estimand,withGoMod=false")
    Path("go.mod").write_text("module example.com/study\n\ngo 1.18\n")
    shutil.copy(HERE / "main.go", ".")
    return run("go", "run", "main.go", url)


def java(jar, url):
    options = "openApiNullable=false,useJakartaEe=true"
    generate(jar, "-g", "java", "-o", "java", "--library", "native", "-p", options)
    # The generator's own jar holds Jackson.
    classes = ["-cp", ":".join([str(jar), *LIBRARIES, "classes"])]
    sources = [*Path("java/src/main").rglob("*.java"), HERE / "Main.java"]
    run("javac", "-proc:none", "-encoding", "utf-8", "-d", "classes", *classes, *sources)
    return run("java", *classes, "Main", url)


def main(languages):
    with tempfile.TemporaryDirectory() as folder, chdir(folder), serve("--workers", 1) as server:
        run("uv", "pip", "install", "--python", sys.executable, "--target", "tools", GENERATOR)
        (jar,) = Path("tools").rglob("*.jar")
        with server.client() as client:
            Path("api.json").write_bytes(client.get("/openapi.json").body)
        for language in languages:
            found = json.loads({"go": go, "java": java}[language](jar, server.url))
            # 32-bit floats, in either direction, would miss this.
            assert math.isclose(found.pop("slope"), SLOPE, rel_tol=1e-12), language
            assert found == EXPECTED, found
            print(f"{language}: compiles, fits a regression, chains an update, reads refusals")


if __name__ == "__main__":
    main(sys.argv[1:] or ["go", "java"])
