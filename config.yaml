# The Home Assistant app. Its directory is the image's build context, so it is the repository's root.
name: Loadveil
version: "0.3.0"
slug: loadveil
description: See what your smart meter gives away, and hide it with your battery
arch: [aarch64, amd64]
stage: experimental
homeassistant_api: true
services: [mqtt:want]
ingress: true
ingress_port: 8099
ingress_stream: true
panel_icon: mdi:meter-electric-outline
watchdog: tcp://[HOST]:8099
timeout: 30
backup_exclude: [true-load, true-load/*, cache]
options:
  back_up_true_load: false
schema:
  back_up_true_load: bool
