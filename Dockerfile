# Any Debian-like image with Python 3.11 or later, and its venv module, will do.
ARG BASE_IMAGE=docker.io/library/python:3.11-slim

FROM ${BASE_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN python3 -m venv /opt/estimand
WORKDIR /source
COPY requirements.txt .
RUN /opt/estimand/bin/pip install --require-hashes --only-binary :all: -r requirements.txt
COPY pyproject.toml README.md ./
COPY service service
RUN /opt/estimand/bin/pip install --no-deps . \
    && /opt/estimand/bin/pip check \
    && /opt/estimand/bin/pip uninstall --yes pip setuptools

FROM ${BASE_IMAGE}
# Slim images ship the standard library uncompiled, and a read-only container cannot cache it.
RUN python3 -c "import compileall, sysconfig; compileall.compile_dir(sysconfig.get_path('stdlib'), quiet=2)"
COPY --from=build /opt/estimand /opt/estimand
ENV PATH=/opt/estimand/bin:$PATH ESTIMAND_HOST=0.0.0.0 ESTIMAND_PORT=8000
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=3s --start-period=10s CMD ["python3", "-c", "import http.client, os; probe = http.client.HTTPConnection('127.0.0.1', int(os.environ['ESTIMAND_PORT'])); probe.request('GET', '/readyz'); raise SystemExit(probe.getresponse().status != 200)"]
ENTRYPOINT ["estimand"]
CMD ["serve"]
