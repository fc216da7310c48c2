# Adversarial tuning as in the tracing paper. Give --model.synthesiser and --model.vocoder.
model:
  class_path: earmark_training.adversarial.AdversarialTask
  init_args:
    lr: 1.0e-6
    discriminator_lr: 1.0e-5
    warm_up: 200
    matching_weight: 2.0
    steps: 32
    bundle_every: 200
data:
  class_path: earmark_data.speech_pairs.SpeechPairs
  init_args:
    batch_size: 8
checkpoint_every: 200
trainer:
  max_steps: 2000
