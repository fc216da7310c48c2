# XLSR-Mamba, with the settings of its LA model. The DF model used RawBoost mode 3.
model:
  class_path: earmark_training.end_to_end.EndToEndTask
  init_args:
    detector:
      class_path: earmark_models.xlsr.mamba.XlsrMamba
      init_args:
        encoder:
          class_path: earmark_models.encoders.tunable.TunableEncoder
          init_args:
            name: facebook/wav2vec2-xls-r-300m
    lr: 1.0e-6
    final_lr: 1.0e-6
    weight_decay: 1.0e-4
data:
  class_path: earmark_data.datamodules.WaveformDataModule
  init_args:
    batch_size: 20
    transforms:
      - class_path: earmark_audio.rawboost.RawBoost
        init_args:
          mode: 5
trainer:
  max_epochs: 75
  callbacks:
    - class_path: lightning.pytorch.callbacks.EarlyStopping
      init_args:
        monitor: dev/loss
        patience: 7
        check_on_train_epoch_end: false  # a run cut short by max_steps has no dev loss yet
