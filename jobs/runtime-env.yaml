# For a stock Ray 2.61 image with Python 3.11 or later: seqrec itself comes with --working-dir.
# Put no key here. Ray stores and logs a runtime environment.
pip:
  - boto3>=1.35
  - duckdb>=2.0
  - jinja2>=3.1
  - jsonschema>=4
  - numpy>=2.0
  - pyarrow>=21
  - pydantic>=2.9
  - pyyaml>=6
  - rich>=13
  - safetensors>=0.8
  - scipy>=1.13
  - tensorboardX>=2.6
  - torch>=2.13
  - typer>=0.16
excludes: [/runs/, /data/, .env, .env.*, .git, .venv, .venvs]
