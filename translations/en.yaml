configuration:
  back_up_true_load:
    name: Include the true load in backups
    description: >-
      The true load shows what the battery hides from the meter. Left out of a backup, it and what
      the controller has learned are lost when that backup is restored.
