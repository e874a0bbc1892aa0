# One image for every service, so that Spark's executors have the driver's rulegen.
# Any Debian 12 image with Python 3.14 and pip on its PATH.
ARG BASE_IMAGE=python:3.14-slim-bookworm
FROM ${BASE_IMAGE}

# Debian withdraws a version once it has a security update, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        curl libgomp1 openjdk-17-jre-headless procps \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 50000 --create-home rulegen \
    && install -d -o rulegen -g rulegen /var/lib/rulegen /var/lib/airflow /var/lib/airflow/logs

# PyPI's torch adds gigabytes of CUDA. An empty value selects pip's configured index.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
WORKDIR /opt/rulegen
COPY pyproject.toml LICENSE ./
# An empty package installs the dependencies, so that a change of source reuses this layer.
# pyproject.toml holds the versions.
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --no-deps ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} \
        'torch>=2.15,<2.16' \
    && mkdir rulegen \
    && touch README.md rulegen/__init__.py \
    && pip install --no-cache-dir '.[airflow,graph,postgres,s3]' \
    && rm -r rulegen
COPY README.md ./
COPY rulegen rulegen
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --no-deps --force-reinstall . && rm -r rulegen
COPY dags dags
COPY jobs jobs

ENV AIRFLOW_HOME=/var/lib/airflow \
    AIRFLOW__CORE__DAGS_FOLDER=/opt/rulegen/dags \
    AIRFLOW__CORE__LOAD_EXAMPLES=False \
    PYTHONUNBUFFERED=1 \
    RULEGEN_WORKSPACE=/var/lib/rulegen
# Every directory that a service writes to, so that the root file system can be read-only.
VOLUME ["/home/rulegen", "/tmp", "/var/lib/airflow", "/var/lib/rulegen"]
USER 50000
WORKDIR /home/rulegen
CMD ["rulegen", "--help"]
