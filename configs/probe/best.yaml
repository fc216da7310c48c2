# A frame probe that learns what fakes sound like, and not only where the joins are. It needs
# --data.augmented, made from the training split by `earmark splice mosaics`.
model:
  class_path: earmark_training.probe.ProbeTask
  init_args:
    encoder:
      class_path: earmark_models.signal.SignalEncoder
      init_args:
        name: facebook/wav2vec2-base-960h
        layer: 2
    head:
      class_path: earmark_models.signal.SignalHead
      init_args:
        dropout: 0.1
    targets: soft
    boundary_weight: 1.0
    lr: 2.0e-3
    weight_decay: 1.0e-2
    warm_up: 0.1
data:
  class_path: earmark_data.datamodules.FeatureDataModule
  init_args:
    batch_size: 6
trainer:
  max_epochs: 3
  gradient_clip_val: 1.0
