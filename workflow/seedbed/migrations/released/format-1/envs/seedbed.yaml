# The software of each job under `snakemake --sdm conda`.
name: seedbed
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  # conda-forge's Stable-Baselines3 is too old. The pins are those of requirements.lock.
  - pip:
      - av==18.1.1
      - cloudpickle==3.1.3
      - google-crc32c==1.9.1
      - gymnasium==1.4.0
      - Jinja2==3.1.6
      - matplotlib==3.11.2
      - mpe2==1.2.0
      - numpy==2.4.6
      - pandas==3.1.2
      - pettingzoo==1.28.0
      - plotly==7.3.0
      - pydantic==2.14.4
      - pygame-ce==2.5.8
      - PyYAML==6.0.5
      - sb3_contrib==2.9.2
      - scipy==1.17.1
      - stable_baselines3==2.9.2
      - tensorboard==2.22.0
      - torch==2.13.0
