# The Home Assistant app's image. It is Debian, since Numba has no wheels for Alpine.
FROM python:3.15-slim-trixie

ARG BUILD_VERSION BUILD_ARCH
LABEL io.hass.type="app" io.hass.version="${BUILD_VERSION}" io.hass.arch="${BUILD_ARCH}"

COPY pyproject.toml hatch_build.py constraints.txt README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir --constraint /source/constraints.txt \
    --build-constraint /source/constraints.txt "/source[live]"

# The container is recreated at each start, so compiled kernels are kept in the data directory.
ENV NUMBA_CACHE_DIR="/data/cache/${BUILD_VERSION}"
CMD ["loadveil", "home-assistant", "serve"]
