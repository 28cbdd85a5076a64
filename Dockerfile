# Any base works that has Python 3.11 to 3.14, with its venv module, as `python3`.
ARG BASE=python:3.12-slim

# hadolint ignore=DL3006
FROM ${BASE} AS build
RUN python3 -m venv /opt/rbm
WORKDIR /source
# The pinned libraries come first, so that a change to the code leaves their layer alone.
COPY requirements.txt ./
RUN /opt/rbm/bin/pip install --no-cache-dir --only-binary=:all: --requirement requirements.txt
COPY . .
# Polars insists on its AVX2 build, but never loads it beside the one that runs on any processor.
RUN /opt/rbm/bin/pip install --no-cache-dir --no-deps . && /opt/rbm/bin/pip check \
    && /opt/rbm/bin/pip uninstall --yes polars-runtime-32

# hadolint ignore=DL3006
FROM ${BASE}
RUN useradd --uid 10001 --user-group --no-log-init rbm && install -d -o rbm -g rbm /data
COPY --from=build /opt/rbm /opt/rbm
# By default Numba keeps its cache where this user cannot write.
ENV PATH=/opt/rbm/bin:$PATH \
    NUMBA_CACHE_DIR=/tmp/numba \
    PYTHONUNBUFFERED=1 \
    RBM_DATA_DIR=/data \
    RBM_HOST=0.0.0.0 \
    RBM_PORT=8000
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
# http.client, because urllib would send this to any proxy that the environment names.
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["python3", "-c", "import http.client, os, sys; api = http.client.HTTPConnection('127.0.0.1', int(port) if (port := os.environ['RBM_PORT']).isdigit() else 8000); api.request('GET', '/health/ready'); sys.exit(api.getresponse().status != 200)"]
ENTRYPOINT ["rbm"]
CMD ["serve"]
