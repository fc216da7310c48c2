# Four GPUs with bfloat16 on each node. Give it after a recipe, whose batch they share.
trainer:
  accelerator: cuda
  devices: 4
  strategy: ddp
  precision: bf16-mixed
data:
  init_args:
    num_workers: 8
