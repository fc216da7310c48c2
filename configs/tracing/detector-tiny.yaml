# The detector of tracing/starter.
notice: This model is a tiny demonstration, so do not trust its verdicts on real audio.
model:
  class_path: earmark_training.end_to_end.EndToEndTask
  init_args:
    detector:
      class_path: earmark_tracing.stand_ins.TinyDetector
    lr: 1.0e-2
    final_lr: 1.0e-4
data:
  class_path: earmark_data.datamodules.WaveformDataModule
  init_args:
    batch_size: 16
trainer:
  max_epochs: 40
  check_val_every_n_epoch: 5
