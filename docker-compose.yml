# docker compose up --build --wait
# export HOWDAH_CLUSTER=http://127.0.0.1:50030
# export HOWDAH_TOKEN=$(docker compose exec -T jobtracker cat /secrets/token)
#
# docs/deploying.md has the rest.
name: howdah

x-image: &image
  build:
    context: .
    args:
      PYTHON: ${HOWDAH_PYTHON:-3.11}
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-environment: &environment
  HOWDAH_CLUSTER: http://jobtracker:50030
  HOWDAH_TOKEN_FILE: /secrets/token

x-daemon: &daemon
  <<: *image
  init: true
  restart: unless-stopped
  environment: *environment
  depends_on:
    token:
      condition: service_completed_successfully

services:
  # Makes the cluster's token at the first start.
  token:
    <<: *image
    command:
      - sh
      - -ec
      - >-
        umask 077; test -s /secrets/token ||
        python -c "import secrets; print(secrets.token_hex(32))" > /secrets/token
    volumes: ["secrets:/secrets"]
    healthcheck:
      disable: true

  namenode:
    <<: *daemon
    command: howdah namenode --dir /data --host 0.0.0.0 --advertise namenode
    environment: {<<: *environment, HEALTH_PORT: 50070}
    volumes: ["namenode:/data", "secrets:/secrets:ro"]
    ports: ["127.0.0.1:${HOWDAH_WEBHDFS_PORT:-50070}:50070"]

  secondarynamenode:
    <<: *daemon
    command: howdah secondarynamenode --dir /data --host 0.0.0.0 --namenode http://namenode:50070
    environment: {<<: *environment, HEALTH_PORT: 50090}
    volumes: ["secondarynamenode:/data", "secrets:/secrets:ro"]

  jobtracker:
    <<: *daemon
    command: >-
      howdah jobtracker --dir /data --host 0.0.0.0 --advertise jobtracker
      --namenode http://namenode:50070
    environment: {<<: *environment, HEALTH_PORT: 50030}
    volumes: ["jobtracker:/data", "secrets:/secrets:ro"]
    ports: ["127.0.0.1:${HOWDAH_PORT:-50030}:50030"]

  # A DataNode and a TaskTracker on one disk.
  worker:
    <<: *daemon
    command: scaled-worker /data --host 0.0.0.0
    volumes: ["workers:/data", "secrets:/secrets:ro"]
    deploy:
      replicas: ${HOWDAH_WORKERS:-3}

volumes:
  secrets:
  namenode:
  secondarynamenode:
  jobtracker:
  workers:
