# Adversarial tuning on a CPU. Give a model from tts/pretrain-tiny as --model.synthesiser.
model:
  class_path: earmark_training.adversarial.AdversarialTask
  init_args:
    vocoder:
      class_path: earmark_models.tts.griffin_lim.GriffinLim
      init_args:
        sample_rate: 16000
        bands: 40
        iterations: 8
    discriminators:
      class_path: earmark_models.tts.discriminators.Discriminators
      init_args:
        periods: [2, 3]
        resolutions: [[256, 128, 256]]
        width: 2
    lr: 1.0e-4
    discriminator_lr: 2.0e-3
    warm_up: 10
    bundle_every: 5
data:
  class_path: earmark_data.speech_pairs.SpeechPairs
  init_args:
    batch_size: 2
    max_duration: 6
trainer:
  max_steps: 20
