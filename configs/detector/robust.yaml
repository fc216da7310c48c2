# A detector that keeps working through codecs, without silence and on the first half second.
# It never meets AMR or EVS, so those show how it fares on a new codec.
model:
  class_path: earmark_training.panel.PanelTask
  init_args:
    encoder:
      class_path: earmark_models.signal.SignalEncoder
      init_args:
        name: facebook/wav2vec2-base-960h
        layer: [2, 3]
    head:
      class_path: earmark_models.panel.PanelHead
      init_args:
        encoded:
          class_path: earmark_models.heads.TemporalHead
          init_args: {kernel: 3, dilations: [1], dropout: 0.3}
        detail:
          class_path: earmark_models.signal.DetailHead
          init_args: {kernel: 3, dropout: 0.1}
    encoded_share: 0.25
    lr: 2.0e-3
    weight_decay: 1.0e-2
    warm_up: 0.1
data:
  class_path: earmark_data.balancing.BalancedDataModule
  init_args:
    batch_size: 16
    transforms:
      - class_path: earmark_audio.augmentation.RandomExcerpt
        init_args: {shortest: 0.5, longest: 2.0, trimmed: 0.4, prefixes: 0.3}
      - class_path: earmark_audio.augmentation.RandomNoise
        init_args: {probability: 0.1}
      - class_path: earmark_audio.channels.RandomChannel
        init_args:
          probability: 0.65
          specs:
            - speex-wb:quality=2
            - speex-wb:quality=3
            - speex-wb:quality=3,loss=0.05
            - speex-wb:quality=4
            - speex-wb:quality=6
            - speex-wb:quality=3,loss=0.1
            - speex-wb:quality=4,loss=0.2
            - speex-wb:quality=5,loss=0.3
            - opus:bitrate=8k,complexity=2
            - opus:bitrate=12k,complexity=2,loss=0.15
            - g711-ulaw
            - gsm
            - g722
            - mp3
trainer:
  max_epochs: 36
  check_val_every_n_epoch: 36
  gradient_clip_val: 1.0
