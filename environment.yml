# conda env create -f environment.yml && conda activate fasttune
# The requirements are listed once, in pyproject.toml, and pinned in constraints.txt.
name: fasttune
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .[test]
