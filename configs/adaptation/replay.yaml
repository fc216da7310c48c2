# Adaptation of --model.bundle that keeps what it knew. Each step also replays a batch of
# --data.augmented, such as the detector's own training set.
model:
  class_path: earmark_training.adaptation.AdaptationTask
  init_args:
    lr: 1.0e-6
    replay_weight: 1.0
    distillation_weight: 0.3
    keep_statistics: true
data:
  class_path: earmark_data.datamodules.WaveformDataModule
  init_args:
    batch_size: 14
trainer:
  max_steps: 2000
  check_val_every_n_epoch: 10
