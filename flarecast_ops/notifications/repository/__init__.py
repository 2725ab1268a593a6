"""SQL for subscribers, the outbox and flare notifications."""
