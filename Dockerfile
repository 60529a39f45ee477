ARG BASE=debian:bookworm-slim

FROM $BASE AS python
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates openssl python3 tzdata \
    && rm -rf /var/lib/apt/lists/*

FROM python AS build
ENV SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt \
    UV_PROJECT_ENVIRONMENT=/opt/secondread \
    UV_PYTHON_DOWNLOADS=never \
    UV_NO_CACHE=1 \
    UV_COMPILE_BYTECODE=1
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-pip \
    && pip install --no-cache-dir --break-system-packages uv==0.14.0
WORKDIR /source
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-dev --no-install-project
COPY README.md ./
COPY src src
COPY services services
RUN uv sync --locked --no-dev --no-editable
# With --build-arg RUNTIME='onnxruntime-gpu[cuda,cudnn]', the networks use a GPU where there is one.
ARG RUNTIME=""
RUN if [ -n "$RUNTIME" ]; then \
        uv pip uninstall --python /opt/secondread onnxruntime \
        && uv pip install --python /opt/secondread "$RUNTIME"; \
    fi

# With --build-arg ENCODER=facebook/dinov2-small, the image holds that encoder, converted, for the
# chart's `encoder.file`. PyTorch stays in this stage. It needs TORCH_INDEX too: the address of a
# package index that serves PyTorch's CPU build.
FROM build AS encoder
ARG ENCODER=""
ARG TORCH_INDEX
RUN mkdir /opt/encoder \
    && if [ -n "$ENCODER" ]; then \
        : "${TORCH_INDEX:?with ENCODER, give an index that serves the CPU build of PyTorch}" \
        && pip --python /opt/secondread/bin/python install --index-url "$TORCH_INDEX" torch==2.13.0 \
        && pip --python /opt/secondread/bin/python install 'transformers>=5' \
        && /opt/secondread/bin/secondread encoders convert "$ENCODER" --out /opt/encoder/encoder \
        && chmod a+r /opt/encoder/encoder; \
    fi

FROM python
# Numba's cache is keyed by processor, so the kernels are compiled for a level of processor and
# not for the machine that builds. x86-64-v3 has AVX2. On Arm, give "generic".
ARG CPU=x86-64-v3
ENV NUMBA_CPU_NAME=$CPU \
    NUMBA_CPU_FEATURES="" \
    NUMBA_CACHE_DIR=/tmp/kernels \
    HOME=/tmp \
    OMP_NUM_THREADS=1 \
    OPENBLAS_NUM_THREADS=1 \
    OPENCV_FOR_THREADS_NUM=1
COPY --from=build /opt/secondread /opt/secondread
COPY --from=encoder /opt/encoder /opt/encoder
COPY deploy/image /opt/image
RUN useradd --uid 10001 --home-dir /tmp --no-create-home secondread \
    && ln -s /opt/image/launch /usr/local/bin/secondread \
    && ln -s /opt/image/launch /usr/local/bin/ray \
    && NUMBA_CACHE_DIR=/opt/kernels /opt/secondread/bin/python /opt/image/warm.py \
    && chmod -R a+rX /opt/kernels \
    && find /tmp -mindepth 1 -delete
USER 10001:10001
WORKDIR /tmp
EXPOSE 2575 7400 7443 7490
ENTRYPOINT ["secondread"]
CMD ["--help"]
