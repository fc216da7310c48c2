# The tracing paper's adaptation of --model.bundle. The rate suits the XLS-R detectors; AASIST
# and RawNet2 were trained at 1.0e-4.
model:
  class_path: earmark_training.adaptation.AdaptationTask
  init_args:
    lr: 1.0e-6
data:
  class_path: earmark_data.datamodules.WaveformDataModule
  init_args:
    batch_size: 14
trainer:
  max_steps: 2000
  check_val_every_n_epoch: 10
