# From the repository's root: docker build -f deploy/Dockerfile -t streamgrad .

FROM python:3.11-slim AS build
COPY . /src
RUN python -m venv --without-pip /opt/streamgrad \
    && pip --python /opt/streamgrad/bin/python install --no-cache-dir /src

# Kernels are kept by CPU model, so name one that covers every machine that runs the image.
FROM python:3.11-slim AS amd64
ARG CPU=x86-64-v3
ENV NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES=""

FROM python:3.11-slim AS arm64
ENV NUMBA_CPU_NAME=generic

FROM $TARGETARCH
COPY --from=build /opt/streamgrad /opt/streamgrad
ENV PATH=/opt/streamgrad/bin:$PATH HOME=/tmp
RUN streamgrad compile
USER 10001:10001
WORKDIR /tmp
ENTRYPOINT ["streamgrad"]
CMD ["--help"]
