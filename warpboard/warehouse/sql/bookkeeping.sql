-- What the loader remembers. Nothing in this schema is meant for queries, and it may change.
CREATE SCHEMA IF NOT EXISTS internal;
CREATE TABLE IF NOT EXISTS internal.format (version INTEGER, schema_hash VARCHAR);
CREATE TABLE IF NOT EXISTS internal.stamps (run_name VARCHAR, stamp VARCHAR);
CREATE TABLE IF NOT EXISTS internal.loaded (run_name VARCHAR, episode_id VARCHAR, stamp VARCHAR);
