-- Airflow and rulegen each get a database, and cannot connect to the other's.
\getenv airflow_password AIRFLOW_DATABASE_PASSWORD
\getenv rulegen_password RULEGEN_DATABASE_PASSWORD

CREATE ROLE airflow LOGIN PASSWORD :'airflow_password';
CREATE ROLE rulegen LOGIN PASSWORD :'rulegen_password';
-- `rulegen sql` runs as this role, and grants it every table but accounts and sessions.
CREATE ROLE rulegen_reader_rulegen NOLOGIN ROLE rulegen;
CREATE DATABASE airflow OWNER airflow;
CREATE DATABASE rulegen OWNER rulegen;
REVOKE ALL ON DATABASE airflow, rulegen FROM PUBLIC;
