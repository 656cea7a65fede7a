# UNTESTED: this file has never been built, for want of a container engine.
# From the repository's root: docker build -f deploy/Dockerfile -t stream-cluster .

FROM python:3.12 AS build
# hnswlib is compiled, so this stage has a compiler. Its default flags suit only this machine's CPU.
ENV HNSWLIB_NO_NATIVE=1
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY stream_cluster stream_cluster
COPY connectors connectors
COPY state state
RUN python -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir .

FROM python:3.12-slim
COPY --from=build /opt/venv /opt/venv
RUN useradd --uid 10001 clusterer && install -d -o clusterer /var/cache/stream-cluster
USER 10001
ENV PATH=/opt/venv/bin:$PATH NUMBA_CACHE_DIR=/var/cache/stream-cluster/numba
ENTRYPOINT ["stream-cluster"]
CMD ["run"]
