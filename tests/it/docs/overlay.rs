//! Changes that a commit has made and the catalog does not show yet.

use dataforge::{
    app::{
        App,
        docs::{self, Options, Target},
    },
    config::{Flags, Settings},
    domain::{Change, Overlay, Urn},
};

use super::{Shop, reasons};
use crate::support::block_on;

fn with_app<T>(shop: &Shop, work: impl AsyncFnOnce(&App, &Overlay) -> T) -> T {
    let sandbox = &shop.world.sandbox;
    let state = Some(sandbox.path(".dataforge/state").display().to_string());
    let flags = Flags {
        state,
        catalog_files: vec![sandbox.path("catalog.json")],
        ..Flags::default()
    };
    let rename = Change::Renamed {
        column: "VENDOR_ID".into(),
        to: "seller_id".into(),
        data_type: String::new(),
        certain: true,
    };
    block_on(async {
        let app = App::open(Settings::isolated(flags).unwrap(), None)
            .await
            .unwrap();
        let result = work(&app, &[(Urn::new(&*shop.orders), vec![rename])].into()).await;
        app.store.close().await;
        result
    })
}

#[test]
fn a_doc_repaired_with_the_commit_is_fresh_before_and_after_ingestion() {
    let mut shop = Shop::new();
    let before = shop.guide("Split by `vendor_id`.");
    let guide = shop.world.sandbox.path("guide.md");
    with_app(&shop, async |app, overlay| {
        let affected = docs::affected_by(app, guide.parent(), overlay)
            .await
            .unwrap();
        assert_eq!(
            affected[0].reason.as_deref(),
            Some("shop.orders: column `vendor_id` renamed to `seller_id`")
        );
        let options = Options {
            overlay: overlay.clone(),
            ..Options::default()
        };
        docs::apply_edits(app, &Target::Path(guide.clone()), &options, true)
            .await
            .unwrap();
        assert!(
            docs::affected_by(app, guide.parent(), overlay)
                .await
                .unwrap()
                .is_empty()
        );
    });
    assert_eq!(
        shop.read("guide.md"),
        before.replace("vendor_id", "seller_id")
    );
    assert!(reasons(&shop.world, "guide.md").is_empty());
    shop.orders_have("order_total", "seller_id");
    assert!(reasons(&shop.world, "guide.md").is_empty());
    shop.orders_have("order_total", "region");
    assert_eq!(reasons(&shop.world, "guide.md").len(), 1);
}

#[test]
fn a_committed_rename_is_certain_once_it_is_ingested() {
    let mut shop = Shop::new();
    shop.guide("Split by `vendor_id`.");
    with_app(&shop, async |app, overlay| {
        docs::remember_renames(app, overlay).await.unwrap()
    });
    shop.orders_have("order_total", "seller_id");
    assert_eq!(
        reasons(&shop.world, "guide.md"),
        ["shop.orders: column `vendor_id` renamed to `seller_id`"]
    );
}
