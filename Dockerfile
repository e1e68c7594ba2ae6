# Clients must have the same minor version of Python as the workers.
ARG PYTHON=3.11

FROM python:${PYTHON}-slim AS build
COPY . /src
RUN python -m venv /opt/howdah \
 && /opt/howdah/bin/pip install --no-cache-dir --constraint /src/requirements.txt \
    '/src[avro,delta,sql]'

FROM python:${PYTHON}-slim
COPY --from=build /opt/howdah /opt/howdah
COPY deploy/scaled-worker /opt/howdah/bin/
ENV PATH=/opt/howdah/bin:$PATH
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --create-home howdah && install -d -o howdah -m 700 /data /secrets
USER 10001
WORKDIR /home/howdah
VOLUME /data

ENV HEALTH_PORT=50060
HEALTHCHECK --interval=5s --timeout=10s --start-period=30s \
  CMD python -c "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:$HEALTH_PORT/healthz', timeout=3)"
CMD ["howdah", "worker", "--dir", "/data", "--host", "0.0.0.0"]
