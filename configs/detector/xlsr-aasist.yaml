# XLSR-AASIST, with the settings of its LA model. The DF model used RawBoost mode 3.
model:
  class_path: earmark_training.end_to_end.EndToEndTask
  init_args:
    detector:
      class_path: earmark_models.xlsr.aasist.XlsrAasist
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
    batch_size: 14
    transforms:
      - class_path: earmark_audio.rawboost.RawBoost
        init_args:
          mode: 5
trainer:
  max_epochs: 100
