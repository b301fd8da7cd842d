# From the repository's root:  docker build --file deploy/Dockerfile --tag avq .

FROM python:3.13-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/avq \
    && /opt/avq/bin/pip install --no-cache-dir --constraint constraints.txt ".[redis,wyoming]" \
    && AVQ_DATA=/opt/avq/data /opt/avq/bin/avq download

FROM python:3.13-slim
COPY --from=build /opt/avq /opt/avq
RUN install -d -o 10001 -g 10001 /var/lib/avq /var/cache/avq
USER 10001:10001

# Since it listens beyond loopback, the server starts only with TLS and authentication,
# or with AVQ_INSECURE=true.
ENV PATH=/opt/avq/bin:$PATH \
    AVQ_DATA=/opt/avq/data \
    AVQ_HOST=0.0.0.0 \
    AVQ_LOG_FORMAT=json \
    AVQ_PROFILES=sqlite:////var/lib/avq/profiles.db \
    NUMBA_CACHE_DIR=/var/cache/avq

# Kernels are compiled for the host's processor at the first start, and kept in the cache.
VOLUME ["/var/lib/avq", "/var/cache/avq"]
EXPOSE 50051 9464
ENTRYPOINT ["avq-serve"]
