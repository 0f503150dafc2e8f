FROM python:3.11-slim

# CPU-only PyTorch keeps the image small. For a GPU: --build-arg TORCH_INDEX=https://pypi.org/simple
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-cache-dir --index-url "$TORCH_INDEX" torch
# Triton compiles its GPU launcher with the system's C compiler.
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md LICENSE /source/
COPY segcert /source/segcert
RUN pip install --no-cache-dir "/source[dask,onnx]" && rm -rf /source

# Caches go where any --user can write.
ENV NUMBA_CACHE_DIR=/tmp/numba MPLCONFIGDIR=/tmp/matplotlib TRITON_CACHE_DIR=/tmp/triton USER=segcert
WORKDIR /data
ENTRYPOINT ["segcert"]
CMD ["--help"]
