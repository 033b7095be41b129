-- What binlog.000001 holds. After a change here, run `record`.
CREATE DATABASE shop;

CREATE TABLE shop.orders (
  id BIGINT PRIMARY KEY,
  product VARCHAR(64) NOT NULL,
  quantity INT NOT NULL,
  price DECIMAL(10, 2) NOT NULL,
  status VARCHAR(16) NOT NULL,
  ordered_at DATETIME NOT NULL
);

INSERT INTO shop.orders VALUES (1, 'Kettle', 1, 34.90, 'placed', '2025-03-01 09:12:05');
INSERT INTO shop.orders VALUES (2, 'Notebook', 5, 3.20, 'placed', '2025-03-01 09:40:31');
INSERT INTO shop.orders VALUES (3, 'Desk lamp', 2, 27.50, 'placed', '2025-03-01 10:03:48');
UPDATE shop.orders SET status = 'paid' WHERE id = 1;
INSERT INTO shop.orders VALUES (4, 'Café filter', 3, 4.75, 'placed', '2025-03-01 11:26:10');
DELETE FROM shop.orders WHERE id = 2;

BEGIN;
INSERT INTO shop.orders VALUES (5, 'Umbrella', 1, 18.00, 'placed', '2025-03-02 08:55:27');
UPDATE shop.orders SET quantity = 4, status = 'paid' WHERE id = 3;
COMMIT;

UPDATE shop.orders SET status = 'shipped' WHERE id = 1;
INSERT INTO shop.orders VALUES (6, 'Bicycle pump', 1, 22.40, 'placed', '2025-03-02 14:18:59');
UPDATE shop.orders SET status = 'cancelled' WHERE id = 5;
DELETE FROM shop.orders WHERE id = 5;
