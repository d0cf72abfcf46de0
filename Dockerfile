FROM python:3.11.14-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY awoe awoe
COPY core core
COPY producers producers
COPY pipeline pipeline
RUN python -m venv /opt/awoe && /opt/awoe/bin/pip install --no-cache-dir '.[msk]'
# This compiles every learner and its explanations, for any CPU with AVX2, or any Arm. Another CPU compiles its own.
RUN cd /opt/awoe && XDG_CACHE_HOME=/opt/awoe-cache NUMBA_CPU_FEATURES= \
    NUMBA_CPU_NAME="$(bin/python -c 'from awoe.core.compiled.cache import portable_cpu; print(portable_cpu())')" \
    bin/python -m awoe.pipeline.precompile

FROM python:3.11.14-slim-bookworm
RUN useradd --uid 10001 --create-home awoe && install --directory --owner awoe /var/cache/awoe
COPY --from=build --chown=awoe /opt/awoe-cache /var/cache/awoe
COPY --from=build /opt/awoe /opt/awoe
ENV PATH=/opt/awoe/bin:$PATH XDG_CACHE_HOME=/var/cache/awoe AWOE_METRICS_HOST=0.0.0.0
USER 10001
WORKDIR /home/awoe
EXPOSE 8000
# With no shell in between, SIGTERM reaches the worker, which saves its models before it stops.
ENTRYPOINT ["awoe"]
CMD ["--help"]
