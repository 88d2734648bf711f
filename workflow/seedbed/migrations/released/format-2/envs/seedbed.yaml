# The software of each job under `snakemake --sdm conda`. Add what your envs and code need, such as mujoco.
name: seedbed
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  # conda-forge's Stable-Baselines3 is too old. The pins are those of requirements.lock.
  - pip:
      - ale-py==0.12.1
      - alembic==1.20.1
      - av==18.1.1
      - charset-normalizer==3.5.3
      - cloudpickle==3.1.3
      - google-crc32c==1.9.1
      - gymnasium==1.4.0
      - Jinja2==3.1.6
      - matplotlib==3.11.2
      - mlflow-skinny==3.19.0
      - mpe2==1.2.0
      - msgspec==0.23.0
      - numba==0.68.1
      - numpy==2.4.6
      - opencv-python-headless==5.1.0.95
      - optuna==5.1.0
      - pandas==3.1.2
      - pettingzoo==1.28.0
      - platformdirs==4.16.0
      - plotly==7.3.0
      - psutil==7.2.2
      - pydantic==2.14.4
      - pygame-ce==2.5.8
      - PyYAML==6.0.5
      - sb3_contrib==2.9.2
      - scipy==1.17.1
      - SQLAlchemy==2.0.59
      - stable_baselines3==2.9.2
      - tensorboard==2.22.0
      - torch==2.13.0
      - tueplots==0.2.6
      - wandb==0.32.0
