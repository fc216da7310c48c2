# One GPU of any kind, in float32. Give it after a recipe, as a second --config.
trainer:
  accelerator: cuda
  devices: 1
data:
  init_args:
    num_workers: 8
