# Example alert rules for flarecast-ops. They expect a scrape job named flarecast-ops.
groups:
  - name: flarecast-ops service
    rules:
      - alert: FlarecastDown
        expr: up{job="flarecast-ops"} == 0 or absent(up{job="flarecast-ops"})
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The web endpoint does not answer, so the flux watch is down too.
      - alert: FlarecastDatabaseDown
        expr: flarecast_database_up == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The database does not answer. No forecast or alert can be sent.
      - alert: FlarecastUnhealthy
        expr: flarecast_part_healthy == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The health check fails for: {{ $labels.part }}. /health has the cause."
      - alert: FlarecastForecastStale
        expr: flarecast_forecast_age_seconds > 3 * 3600
        labels: {severity: critical}
        annotations:
          summary: The newest forecast is over 3 hours old.
      - alert: FlarecastFeedStale
        expr: flarecast_feed_age_seconds{vital="true"} > 3 * 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.feed }} has not been fetched for 3 hours."
      - alert: FlarecastFluxStale
        # An eclipse of the satellite can last 72 minutes.
        expr: flarecast_xray_age_seconds > 90 * 60
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: There has been no X-ray flux for 90 minutes, so flares go unseen.
      - alert: FlarecastMessagesWaiting
        expr: flarecast_outbox_wait_seconds > 15 * 60
        labels: {severity: warning}
        annotations:
          summary: A message has waited in the outbox for over 15 minutes.
  - name: flarecast-ops Sun
    rules:
      - alert: SolarFlareM5
        expr: flarecast_xray_flux_watts_per_square_meter >= 5e-5 and flarecast_xray_age_seconds < 15 * 60
        labels: {severity: warning}
        annotations:
          summary: The X-ray flux is at M5 or above (radio blackout R2).
      - alert: SolarFlareLikely
        expr: flarecast_flare_probability{threshold="X", window="24h"} >= 0.25
        labels: {severity: info}
        annotations:
          summary: The chance of an X flare in the next 24 hours is 25% or more.
