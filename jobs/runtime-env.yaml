# For a stock Ray 2.61 image with Python 3.14 (a -py314 tag): seqrec itself comes with --working-dir.
# Put no key here. Ray stores and logs a runtime environment.
pip:
  - boto3>=1.45
  - duckdb>=2.0
  - jinja2>=3.1
  - jsonschema>=4.26
  - numpy>=2.6
  - pyarrow>=27
  - pydantic>=2.14
  - pyyaml>=6
  - rich>=15
  - safetensors>=0.8
  - scipy>=1.18
  - tensorboardX>=2.6
  - torch>=2.16
  - typer>=0.37
  - sentence-transformers>=6.3 # The default model reads item text.
excludes: [/runs/, /data/, .env, .env.*, .git, .venv, .venvs]
