# From the repository's root: docker build -f deploy/Dockerfile -t stream-maha:0.2.0 .
FROM python:3.11.13-slim-bookworm AS base
# numba's cache is keyed by the CPU. Code for the architecture's baseline fits every machine.
ENV PATH=/opt/venv/bin:$PATH NUMBA_CPU_NAME=generic PYTHONUNBUFFERED=1

FROM base AS build
# For Avro, Protobuf and JSON Schema: --build-arg EXTRAS=[registry]
ARG EXTRAS=
COPY pyproject.toml README.md LICENSE /source/
COPY stream_maha /source/stream_maha
RUN python -m venv --without-pip /opt/venv \
 && pip --python /opt/venv/bin/python install --no-cache-dir "/source$EXTRAS" \
 && find /opt/venv -type d -name tests -prune -exec rm -r {} +
COPY deploy/docker/compile_kernels.py /
RUN NUMBA_CACHE_DIR=/opt/kernels python /compile_kernels.py

FROM base
COPY --from=build /opt /opt
COPY --chmod=755 deploy/docker/entrypoint.sh /usr/local/bin/
# Prometheus and the kubelet call from outside the container.
ENV STREAM_MAHA_METRICS__HOST=0.0.0.0 STREAM_MAHA_METRICS__PORT=9464 \
    BUILT_KERNELS=/opt/kernels NUMBA_CACHE_DIR=/dev/shm/kernels
USER 10001:10001
EXPOSE 9464
HEALTHCHECK --interval=30s --timeout=5s --start-period=30s CMD ["python", "-c", "import os, urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:%s/healthz' % os.environ['STREAM_MAHA_METRICS__PORT'])"]
ENTRYPOINT ["entrypoint.sh"]
CMD ["run", "--config", "/etc/stream-maha/config.yaml"]
