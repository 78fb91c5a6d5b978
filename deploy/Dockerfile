# From the repository's root: docker build -f deploy/Dockerfile -t streamgrad .

FROM python:3.11-slim AS build
COPY . /src
RUN python -m venv --without-pip /opt/streamgrad \
    && pip --python /opt/streamgrad/bin/python install --no-cache-dir /src

# numba keeps kernels by CPU model, so name one that covers every machine that runs the image.
FROM python:3.11-slim AS amd64
ARG CPU=x86-64-v3
ENV NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES=""

FROM python:3.11-slim AS arm64
ENV NUMBA_CPU_NAME=generic

FROM $TARGETARCH
COPY --from=build /opt/streamgrad /opt/streamgrad
COPY --chmod=755 deploy/entrypoint.sh /opt/streamgrad/bin/entrypoint
ENV PATH=/opt/streamgrad/bin:$PATH KERNELS=/opt/kernels NUMBA_CACHE_DIR=/tmp/kernels HOME=/tmp
RUN NUMBA_CACHE_DIR=$KERNELS streamgrad compile && chmod -R a+rX $KERNELS
USER 10001:10001
WORKDIR /tmp
ENTRYPOINT ["entrypoint"]
CMD ["--help"]
