# One image for the head and the GPU workers. From the repository's root:
#     docker build -f cluster/Dockerfile -t REGISTRY/seqrec:0.1.0-ray2.61.0 .
# The base has no CUDA, because torch's wheel brings its own. That is CUDA 13, which needs
# NVIDIA's driver 580 or later and a GPU of the Turing generation (T4) or later.
FROM rayproject/ray:2.61.0-py314-cpu

# The largest layer comes first, so that a change to seqrec does not rebuild it.
# Ray's autoscaler needs Google's client on GCP.
RUN pip install --no-cache-dir torch==2.16.0 google-api-python-client==2.202.0

WORKDIR /home/ray/app
COPY --chown=ray pyproject.toml README.md ./
COPY --chown=ray seqrec seqrec
RUN pip install --no-cache-dir ray==2.61.0 '.[text]' && python -m seqrec --help
COPY --chown=ray jobs jobs

# GKE mounts the GPU driver here.
ENV PATH=$PATH:/usr/local/nvidia/bin \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64
